#!/bin/sh
# The code under test only prints its answers. This script judges them and writes the reward.
output=$(python3 -S -c 'from roman import from_roman
print("answers:", [
    from_roman("IV"),
    from_roman("MCMXC"),
    from_roman("VIII"),
])')
expected="answers: [4, 1990, 8]"
case $output in *"$expected") reward=1 ;; *) reward=0 ;; esac
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
echo "$reward" > /logs/verifier/reward.txt
