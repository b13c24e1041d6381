#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from slug import slug
print("answers:", [
    slug("Hello, world!"),
    slug("  A b "),
    slug("?"),
])')
expected="answers: ['hello-world', 'a-b', '']"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
