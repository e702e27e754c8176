"""The table of features that do not go together, with the reasons. docs/combinations.md shows the same."""

from idlegrid_model.checks.features import Feature

_ONLY_LINUX = "name OpSys in requirements, or use a module that has a Linux build"

CONFLICTS: dict[Feature, dict[Feature, str]] = {
    Feature.HOSTED: {
        Feature.SIGN: "the grid fills in a hosted application's commands; submit its workflow file",
        Feature.ENCRYPT: "encryption is not for a hosted application, whose own files are plain for all who run it",
        Feature.HTCONDOR: "jobs that work in their submitter's folder cannot be hosted",
        Feature.MOUNT: "a folder on the submitter's machine cannot be hosted",
        Feature.AFTER: "it names one user's applications; whoever runs it can give their own",
        Feature.RESERVATION: "a reservation serves one user; whoever runs it can give their own",
    },
    Feature.ENCRYPT: {
        Feature.HTCONDOR: "the grid itself reads that folder; use inputs and outputs",
        Feature.CACHE: "each application has its own key, so none can read another's results",
        Feature.MPI: "ranks talk to each other in the clear",
        Feature.MOUNT: "the folder's bytes pass through a warehouse",
        Feature.VOLUNTEERS: "strangers would need the key",
    },
    Feature.SIGN: {
        Feature.HTCONDOR: "jobs change the folder that later ones are read from; use inputs and outputs",
        Feature.CACHE: "a step that has cache may reuse a result that is not of the signed job",
        Feature.VOLUNTEERS: "browsers cannot sign their results",
    },
    Feature.RESERVE: {
        Feature.RESERVATION: "name a reservation or have one made, not both",
    },
    Feature.INNER: {
        Feature.AFTER: "the step that is the workflow does the waiting; put it there",
    },
    Feature.LOOP: {
        Feature.EACH_JOB: "it repeats all of a step's jobs, and cannot go item by item",
    },
    Feature.MOUNT: {
        Feature.CACHE: "nothing tells whether the folder has changed since an earlier result",
        Feature.VOLUNTEERS: "strangers must not reach your folder",
        Feature.IMAGE: "folders are not mounted in containers; send its software as a module",
        Feature.MPI: "ranks cannot wait while your machine is away",
        Feature.HTCONDOR: "its files would then pass through the grid, and not the mount",
        Feature.CHECKPOINT_AUTO: "auto cannot save a step with a mount; name the files in which the program saves",
        Feature.NOT_LINUX: f"only Linux workers mount folders; {_ONLY_LINUX}",
    },
    Feature.WRITABLE_MOUNT: {
        Feature.QUORUM: "each machine would write to the folder",
        Feature.SPECULATE: "two attempts would write to the folder at once",
    },
    Feature.WASM: {
        Feature.SHELL: "WebAssembly has no shell; give the command and its arguments (run)",
        Feature.IMAGE: "WebAssembly runs in no container",
        Feature.MPI: "WebAssembly has no MPI",
        Feature.GPUS: "WebAssembly cannot use a GPU",
        Feature.NETWORK: "WebAssembly cannot use the network",
        Feature.CHECKPOINT_AUTO: "WebAssembly has no process image to save; name the files in which the program saves",
    },
    Feature.VOLUNTEERS: {
        Feature.UNPACK: "a browser unpacks no archives; give the files as inputs",
        Feature.CHECKPOINT: "a closed tab saves nothing",
        Feature.HTCONDOR: "a browser has none",
        Feature.THREADS: "a job in a browser has one thread",
    },
    Feature.QUORUM: {
        Feature.CHECKPOINT: "one machine's saved state would become part of another's answer",
        Feature.SPECULATE: "the first attempt to finish cannot win",
        Feature.MPI: "one answer would then come from several machines",
        Feature.HTCONDOR: "each attempt delivers its files whatever other machines say",
        Feature.POLICY: "it would act on the word of one machine",
    },
    Feature.MPI: {
        Feature.SPECULATE: "a second attempt would need as many workers again",
        Feature.IMAGE: "ranks do not run in containers; send their software as a module",
        Feature.CHECKPOINT_EXIT_CODE: "its ranks cannot be started again in place",
        Feature.CHECKPOINT_AUTO: "auto cannot save ranks; name the files in which rank 0 saves",
        Feature.NOT_LINUX: f"ranks run only on Linux; {_ONLY_LINUX}",
    },
    Feature.CHECKPOINT_AUTO: {
        Feature.IMAGE: "auto cannot save a container; name the files in which the program saves",
        Feature.GPUS: "auto cannot save what is in a GPU; name the files in which the program saves",
        Feature.NETWORK: "auto cannot save connections; name the files in which the program saves",
        Feature.CHECKPOINT_EXIT_CODE: "a program that has exited leaves no process to save; name its files",
        Feature.NOT_LINUX: f"only Linux workers save processes; {_ONLY_LINUX}",
    },
    Feature.IMAGE: {
        Feature.NOT_LINUX: "containers run only on Linux; add a Linux build to its module",
    },
    Feature.HTCONDOR: {
        Feature.CACHE: "its jobs share their files, so no result can be reused",
        Feature.SPECULATE: "both attempts would deliver their files",
        Feature.LOOP: "a loop hands on outputs, and its jobs have none; use a DAG's RETRY",
        Feature.EACH_JOB: "an item's files are handed on as inputs, not through the shared folder",
        Feature.OUTPUTS: "transfer says which files come back",
        Feature.STDIN: "transfer names the standard input",
    },
    Feature.POLICY: {
        Feature.SPECULATE: "a policy judges one attempt at a time",
    },
}
"""The first row that applies is the one that is told. So a cause comes before what follows from it."""

SUBJECTS = {
    Feature.INNER: "a sub-workflow",
    Feature.LOOP: "a loop",
    Feature.MOUNT: "a step with a mount",
    Feature.WASM: "a step that runs WebAssembly",
    Feature.QUORUM: "a step with a quorum",
    Feature.HTCONDOR: "a step that uses the shared folder",
    Feature.POLICY: "a step with a policy",
}
"""Where "a step with" and the feature's name would not do."""
