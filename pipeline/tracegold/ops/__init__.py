"""Running unattended: the nightly job and its notices, the systemd units, the pre-push hook, and the doctor."""
