"""Running a qualification: its attempts, its selector, and what stays private."""
