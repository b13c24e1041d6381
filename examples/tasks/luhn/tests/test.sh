#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from luhn import valid
print("answers:", [
    bool(valid("18")),
    bool(valid("4242")),
    bool(valid("4243")),
    bool(valid("109")),
])')
expected="answers: [True, True, False, True]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
