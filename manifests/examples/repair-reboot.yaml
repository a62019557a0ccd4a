# Chart values: reboot a drained node. The pod notes the boot's id, and succeeds when it runs again under another.
nodes:
  taint: true
  drain: true
  repairJob:
    backoffLimit: 3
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
