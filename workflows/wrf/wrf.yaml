# WRF at 4 km, driven by GFS: to 48 h at 00 and 12 UTC, and to 12 h at 06 and 18 UTC.
# The atmosphere starts from GFS each time; soil and snow carry over from the previous forecast.
name: wrf
cycles:
  cron: "0 0,6,12,18 * * *"
priority: 50
include: site.yaml

workdir: "work/{cycle:%Y%m%d%H}"
env:
  PREVIOUS: "../{cycle-6h:%Y%m%d%H}"

inputs:
  gfs:
    each: {step: 0..48/3}
    # To switch to another server, change this line: the README lists some.
    url: "https://noaa-gfs-bdp-pds.s3.amazonaws.com/gfs.{cycle:%Y%m%d/%H}/atmos/gfs.t{cycle:%H}z.pgrb2.0p25.f{step:03}"
    # NCEP publishes a file's index once the file is complete.
    marker: "{url}.idx"
    file: "gfs/{cycle:%Y%m%d%H}/gfs.t{cycle:%H}z.pgrb2.0p25.f{step:03}"
    expected: {first: 3h32m, last: 3h47m}
    cutoff: 6h
    by_hour:
      "06,18":
        each: {step: 0..12/3}
        expected: {first: 3h32m, last: 3h36m}

tasks:
  prepare:
    env: {HOURS: 48}
    by_hour:
      "06,18":
        env: {HOURS: 12}
    time_limit: 30m
    retries: 1
    tasks:
      # The domain does not change, so it is made at a cold start and kept.
      geogrid:
        only: first
        workdir: static
        run: |
          fill-namelist namelist.wps 0 0
          ln -sf "$WPS_DIR/geogrid/GEOGRID.TBL.ARW" GEOGRID.TBL
          run-wrf "$WPS_DIR/geogrid.exe"
        runtime: 10m

      # Each boundary file is decoded as it comes in, while the later ones are still on their way.
      ungrib:
        each: {step: 0..48/3}
        by_hour:
          "06,18":
            each: {step: 0..12/3}
        needs: gfs
        workdir: "work/{cycle:%Y%m%d%H}/ungrib/{step:03}"
        run: |
          fill-namelist namelist.wps "$step" "$step"
          ln -sf "$WPS_DIR/ungrib/Variable_Tables/Vtable.GFS" Vtable
          ln -sf "$ISOTACH_INPUT_GFS" GRIBFILE.AAA
          run-wrf "$WPS_DIR/ungrib.exe"
          mv FILE:* ../..
        resources: {cores: 1, memory: 4G}
        runtime: 1m

      # Keeping the cycles in order means that none runs before the first has made the domain.
      metgrid:
        needs:
          - ungrib
          - geogrid
          - metgrid[-6h]
        run: |
          fill-namelist namelist.wps 0 "$HOURS"
          ln -sf "$WPS_DIR/metgrid/METGRID.TBL.ARW" METGRID.TBL
          ln -sf "$ISOTACH_WORKFLOW_DIR/static/geo_em.d01.nc" .
          run-wrf "$WPS_DIR/metgrid.exe"
        runtime: 6m

      real:
        needs: metgrid
        run: |
          fill-namelist namelist.input 0 "$HOURS"
          ln -sf "$WRF_DIR"/run/{*.TBL,*_DATA,*.formatted,CAMtr_*} .
          run-wrf --mpi "$WRF_DIR/main/real.exe"
        resources: {nodes: 1}
        runtime: 4m

      soil:
        needs:
          - real
          - forecast[-6h].step >= 6
        env: {FIRST_GUESS: "wrfout_d01_{cycle:%Y-%m-%d_%H}:00:00"}
        run: |
          if [ "$ISOTACH_COLD_START" = 1 ]; then
            echo "Cold start: soil and snow come from GFS."
          else
            ncks -A -v SMOIS,SH2O,TSLB,SNOW,SNOWH,SNOWC,CANWAT "$PREVIOUS/$FIRST_GUESS" wrfinput_d01
          fi
        runtime: 1m

  forecast:
    needs: prepare
    run: |
      rm -f wrfout*
      report-steps &
      run-wrf --mpi "$WRF_DIR/main/wrf.exe"
      kill $!
    meters: {step: 48}
    resources: {nodes: 8}
    runtime: 64m
    time_limit: 2h
    retries: 1
    by_hour:
      "06,18":
        meters: {step: 12}
        runtime: 17m
        time_limit: 40m

  # Each hour goes out while the model is working on the next.
  post:
    each: {step: 0..48}
    needs: forecast.step >= step
    env:
      HISTORY: "wrfout_d01_{cycle+step:%Y-%m-%d_%H}:00:00"
      PRODUCT: "../../products/{cycle:%Y%m%d%H}/surface.f{step:03}.nc"
    run: |
      mkdir -p "$(dirname "$PRODUCT")"
      ncks -O -4 -L 1 -v Times,T2,Q2,PSFC,U10,V10,RAINNC,SNOWH "./$HISTORY" "$PRODUCT"
    runtime: 1m
    time_limit: 10m
    retries: 2
    deadline: {first: 4h25m, last: 5h30m}
    by_hour:
      "06,18":
        each: {step: 0..12}
        deadline: {first: 4h15m, last: 4h35m}

  # The archive is sometimes down for an hour or two, so this keeps trying.
  archive:
    needs: [forecast, post]
    run: |
      mkdir -p "$ARCHIVE"
      tar -cf "$ARCHIVE/$ISOTACH_YMDH.tar.part" namelist.input wrfinput_d01 wrfbdy_d01 ./wrfout_d01_*
      mv "$ARCHIVE/$ISOTACH_YMDH.tar.part" "$ARCHIVE/$ISOTACH_YMDH.tar"
    runtime: 15m
    time_limit: 2h
    retries: 5
    backoff: {first: 5m, factor: 2, max: 1h}

  # The previous cycle's folder goes once it is archived and this cycle has taken its soil.
  # A cold start knows neither, and leaves it alone.
  clean:
    needs:
      - archive[-6h]
      - prepare/soil
    run: |
      [ "$ISOTACH_COLD_START" = 1 ] || rm -rf "$PREVIOUS"
    runtime: 1m
    time_limit: 30m
