#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from run_length import encode
print("answers:", [
    encode("aab"),
    encode(""),
    encode("xyyy"),
])')
expected="answers: ['2a1b', '', '1x3y']"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
