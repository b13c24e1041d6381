"""Events, comments and the Action's steps. The only package that imports PyGithub."""
