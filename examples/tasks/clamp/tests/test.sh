#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from clamp import clamp
print("answers:", [
    clamp(5, 0, 9),
    clamp(-1, 0, 9),
    clamp(12, 0, 9),
])')
expected="answers: [5, 0, 9]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
