"""This machine: its clock, threads, folders, log and limits."""
