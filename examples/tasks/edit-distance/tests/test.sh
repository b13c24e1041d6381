#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from edit_distance import distance
print("answers:", [
    distance("cat", "cut"),
    distance("kitten", "sitting"),
    distance("", "ab"),
])')
expected="answers: [1, 3, 2]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
