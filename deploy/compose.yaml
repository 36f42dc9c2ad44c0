# For Synology's Container Manager or QNAP's Container Station. docs/library.md has the steps.
# Synology's shared folders are under /volume1, and QNAP's under /share.
services:
  edge-album:
    image: edge-album
    build: {context: .., dockerfile: deploy/Dockerfile}
    # Who owns the two folders, as `id NAME` prints it. Synology's first user is 1026:100, and QNAP's 1000:100.
    user: "1026:100"
    volumes:
      - /volume1/photo:/photos:ro  # For --xmp, leave out :ro.
      - /volume1/docker/edge-album:/data  # It holds bundle/, and gets the index and the gallery.
    entrypoint: [sh, -c]
    command:
      - |
        while :; do
          edge-run scan /photos --ages --index index.db
          edge-run gallery --index index.db --out gallery
          sleep 21600
        done
    init: true
    restart: unless-stopped
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    mem_limit: 1g
