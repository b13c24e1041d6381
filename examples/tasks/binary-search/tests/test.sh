#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from binary_search import find
print("answers:", [
    find([1, 3, 5], 5),
    find([7], 7),
    find([1, 3], 2),
])')
expected="answers: [2, 0, None]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
