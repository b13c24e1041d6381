#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from chunking import chunks
print("answers:", [
    chunks([1, 2, 3], 2),
    chunks([], 3),
    chunks("abcde", 4),
])')
expected="answers: [[[1, 2], [3]], [], ['abcd', 'e']]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
