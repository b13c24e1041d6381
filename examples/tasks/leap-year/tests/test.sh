#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from leap_year import is_leap
print("answers:", [
    bool(is_leap(1900)),
    bool(is_leap(2000)),
    bool(is_leap(2024)),
    bool(is_leap(2100)),
])')
expected="answers: [False, True, True, False]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
