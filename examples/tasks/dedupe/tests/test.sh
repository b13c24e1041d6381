#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from dedupe import dedupe
print("answers:", [
    dedupe([3, 1, 3]),
    dedupe("baab"),
    dedupe([]),
])')
expected="answers: [[3, 1], ['b', 'a'], []]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
