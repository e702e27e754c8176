"""What only submit and DAG files need, and other workflows with a shared folder.

files                       those files, on the local disk
shared_folder               their submission, with the files of the submit folder
survey                      which those are; it keeps them in folder_files, and reads ahead through stand_in_folders
returns                     the files' way back, into a submit_folder and its places
event_logs, job_events      HTCondor's event log
rescue                      a retry, with the files as they now are
explaining, converting      `condor explain` and `condor convert`
graphs                      `graph`
"""
