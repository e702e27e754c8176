"""The commands for what work is made from: modules, hosted applications, and files to check or convert."""
