"""Jobs with an image. `tree` carries out the steps that `oci` or `apptainer` asks for."""
