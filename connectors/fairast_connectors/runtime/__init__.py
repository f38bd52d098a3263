"""What any run needs: errors, tasks, shuffles, spill files, child processes and paths."""
