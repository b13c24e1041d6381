#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from setting import setting
print("answers:", [
    setting("url = a?b=c"),
    setting("x=="),
])')
expected="answers: [('url', 'a?b=c'), ('x', '=')]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
