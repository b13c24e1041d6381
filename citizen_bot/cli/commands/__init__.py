"""The commands. Each imports its heavy dependencies late, to keep --help quick."""
