#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from duration import duration
print("answers:", [
    duration(3725),
    duration(59),
    duration(7200),
])')
expected="answers: ['1:02:05', '0:00:59', '2:00:00']"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
