"""Say which process this is, and report a curve. It needs no framework: put yours here."""

import os

print(f"{os.environ['COVEY_ROLE']} {os.environ['COVEY_REPLICA']} of job {os.environ['COVEY_JOB']}")
weight = 0.0
for step in range(1, 6):
    weight -= 0.4 * 2 * (weight - 3)
    print(f"covey-metrics step={step} loss={(weight - 3) ** 2:.6f}")
