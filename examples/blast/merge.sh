#!/bin/sh
cat part*.tsv > hits.tsv
