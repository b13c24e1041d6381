#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from version_order import newest
print("answers:", [
    newest(["1.9", "1.10"]),
    newest(["2.0.1", "10.0", "2.0"]),
])')
expected="answers: ['1.10', '10.0']"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
