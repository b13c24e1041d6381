#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from merge_intervals import merge
print("answers:", [
    merge([(1, 9), (2, 3)]),
    merge([(5, 6), (0, 4), (1, 2)]),
])')
expected="answers: [[[1, 9]], [[0, 4], [5, 6]]]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
