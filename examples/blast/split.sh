#!/bin/sh
awk -v size="$2" '/^>/{if(n++%size==0)f=sprintf("part%04d.fa",k++)} {print > f}' "$1"
