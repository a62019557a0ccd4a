# Chart values: reboot a drained node. The pod notes the boot's id, and succeeds when it runs again under another.
nodes:
  taint: true
  drain: true
  repairJob:
    # A node that is shutting down rejects new pods. Were the Job to fail for that, the node would be rebooted again.
    backoffLimit: 20
    template:
      spec:
        hostPID: true
        restartPolicy: OnFailure
        containers:
          - name: reboot
            image: busybox
            command:
              - sh
              - -c
              - |
                boot=/proc/sys/kernel/random/boot_id
                if [ -s /state/boot ] && ! cmp -s $boot /state/boot; then rm /state/boot; exit 0; fi
                cat $boot >/state/boot && sync
                nsenter --target=1 --mount -- systemctl reboot
                sleep 900; exit 1
            securityContext: {privileged: true}
            volumeMounts: [{name: state, mountPath: /state}]
        volumes: [{name: state, hostPath: {path: /var/lib/whichrank-reboot, type: DirectoryOrCreate}}]
