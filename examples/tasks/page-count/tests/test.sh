#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from page_count import pages
print("answers:", [
    pages(11, 10),
    pages(0, 10),
    pages(20, 10),
    pages(1, 5),
])')
expected="answers: [2, 0, 2, 1]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
