"""One module for each rule. Its `main` receives the StudyPaths and the settings in the job's spec."""
