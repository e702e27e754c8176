#!/bin/sh
# The same search in one process, to compare with: cmp best.txt serial.txt
exec python3 tour.py serial serial.txt
