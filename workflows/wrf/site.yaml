# What differs from one machine to the next. Included by wrf.yaml.
setup: |
  module load openmpi netcdf nco
  PATH="$ISOTACH_WORKFLOW_DIR/bin:$PATH"
env:
  WPS_DIR: /opt/wrf/WPS
  WRF_DIR: /opt/wrf/WRF
  GEOG_DIR: /opt/wrf/WPS_GEOG
  ARCHIVE: "/archive/wrf/{cycle:%Y/%m}"
