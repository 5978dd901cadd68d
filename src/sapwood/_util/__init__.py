"""Checks of settings and safe writing of files, which every package needs."""
