# Turns a model's GRIB files into products as each step arrives. Needs ecCodes and CDO.
name: grib-products
cycles:
  every: 6h

workdir: "output/{cycle:%Y%m%d%H}"

inputs:
  model:
    each: {step: 0..24/6}
    file: "incoming/{cycle:%Y%m%d%H}/step{step:03}.grib2"
    expected: {first: 5h45m, last: 6h}
    cutoff: 9h

tasks:
  # Fails here, and by name, if the delivery lacks a field.
  extract:
    each: {step: 0..24/6}
    needs: model
    env: {FIELDS: "fields{step:03}.grib2"}
    run: |
      for field in 2t 10u 10v prmsl; do
        rm -f "$FIELDS.$field"
        grib_copy -w shortName=$field "$ISOTACH_INPUT_MODEL" "$FIELDS.$field"
        [ -s "$FIELDS.$field" ] || { echo "$ISOTACH_INPUT_MODEL has no $field" >&2; exit 1; }
      done
      cat "$FIELDS".* > "$FIELDS"
      rm "$FIELDS".*
    runtime: 5s
    time_limit: 5m

  # On our own grid and in a forecaster's units, whatever the model's are.
  surface:
    each: {step: 0..24/6}
    needs: extract
    env: {FIELDS: "fields{step:03}.grib2", PRODUCT: "surface{step:03}.nc"}
    run: |
      cdo -s -f nc -b F32 \
        -setattribute,temperature@units=degC,wind@units=kt,pressure@units=hPa \
        -expr,'temperature = t2 - 273.15; wind = sqrt(u10 * u10 + v10 * v10) * 3600 / 1852; pressure = prmsl / 100' \
        -remapbil,"$ISOTACH_WORKFLOW_DIR/grid.txt" -chname,2t,t2,10u,u10,10v,v10 "$FIELDS" "$PRODUCT.part"
      mv "$PRODUCT.part" "$PRODUCT"
    runtime: 10s
    time_limit: 5m
    retries: 1
    deadline: {first: 6h15m, last: 6h30m}

  # The day's highest temperature and wind and lowest pressure: as maps, and over the whole area.
  extremes:
    needs: surface
    run: |
      cdo -s -O mergetime surface???.nc day.nc
      cdo -s -O merge -timmax -selname,temperature,wind day.nc -timmin -selname,pressure day.nc extremes.nc
      over_area() { cdo -s outputf,%.1f "-fld$1" "-selname,$2" extremes.nc; }
      warmest=$(over_area max temperature)
      windiest=$(over_area max wind)
      deepest=$(over_area min pressure)
      echo "$ISOTACH_CYCLE + 24 h: up to $warmest degC and $windiest kt, down to $deepest hPa" | tee summary.txt
    runtime: 10s
    time_limit: 5m
    deadline: 6h45m
