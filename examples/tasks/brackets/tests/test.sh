#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from brackets import balanced
print("answers:", [
    bool(balanced("([]")),
    bool(balanced("a[(b)]{}")),
    bool(balanced("(]")),
    bool(balanced("{")),
])')
expected="answers: [False, True, False, False]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
