#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from flatten import flatten
print("answers:", [
    flatten([1, [2, [3]]]),
    flatten([[[["a"]]], []]),
])')
expected="answers: [[1, 2, 3], ['a']]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
