# The arithmetic behind `l96`, in POSIX awk: `awk -f l96.awk OPERATION [ARGUMENT...]`.
#
# The model is Lorenz's (1996) ring of 40 sites, in which 0.05 units of time stand for six hours.
# A state file has a line for each site, with its value. In a background or an analysis, the site's
# row of the error covariance follows on the same line.

BEGIN {
    SITES = 40; FORCING = 8; SIX_HOURS = 0.05
    CLIMATE_MEAN = 2.34; CLIMATE_VARIANCE = 13.2
    OBSERVATION_VARIANCE = 1
    # The filter is linear and the model is not; these keep it from trusting itself too much.
    INFLATION = 1.1; MODEL_VARIANCE = 0.001
    STORM = 7

    operation = ARGV[1]
    if (operation == "state") { read(ARGV[2], x); write(x) }
    else if (operation == "advance") { read(ARGV[2], x); advance(x); write(x) }
    else if (operation == "spin_up") spin_up(ARGV[2])
    else if (operation == "observe") observe(ARGV[2], ARGV[3])
    else if (operation == "climatology") climatology()
    else if (operation == "background") background(ARGV[2], ARGV[3])
    else if (operation == "analyse") analyse(ARGV[2], ARGV[3])
    else if (operation == "perturb") perturb(ARGV[2], ARGV[3])
    else if (operation == "bulletin") bulletin(ARGV[2], ARGV[3])
    else if (operation == "outlook") outlook(ARGV[2])
    else if (operation == "verify") verify(ARGV[2] + 0)
    else fail("no operation is called " operation)
    exit
}

# The model

function tendency(x, rate,    i) {
    for (i = 0; i < SITES; i++)
        rate[i] = (x[(i + 1) % SITES] - x[(i + SITES - 2) % SITES]) * x[(i + SITES - 1) % SITES] - x[i] + FORCING
}

# Six hours, in one fourth-order Runge-Kutta step.
function advance(x,    i, y, k1, k2, k3, k4) {
    tendency(x, k1); for (i = 0; i < SITES; i++) y[i] = x[i] + SIX_HOURS / 2 * k1[i]
    tendency(y, k2); for (i = 0; i < SITES; i++) y[i] = x[i] + SIX_HOURS / 2 * k2[i]
    tendency(y, k3); for (i = 0; i < SITES; i++) y[i] = x[i] + SIX_HOURS * k3[i]
    tendency(y, k4); for (i = 0; i < SITES; i++) x[i] += SIX_HOURS / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
}

# Fifty days from noise, which is long enough to reach the model's own climate.
function spin_up(name,    i, x) {
    seed(name)
    for (i = 0; i < SITES; i++) x[i] = FORCING + gaussian()
    for (i = 0; i < 200; i++) advance(x)
    write(x)
}

function observe(truth, name,    i, x) {
    read(truth, x); seed(name)
    for (i = 0; i < SITES; i++) printf "%d %.3f\n", i + 1, x[i] + sqrt(OBSERVATION_VARIANCE) * gaussian()
}

# Assimilation: an extended Kalman filter

function climatology(    i, x, P) {
    for (i = 0; i < SITES; i++) { x[i] = CLIMATE_MEAN; P[i, i] = CLIMATE_VARIANCE }
    write(x, P, SITES)
}

# The six-hour forecast, with the errors of the analysis that it came from carried forward: M A M'.
function background(forecast, analysis,    i, j, k, x, A, M, MA, B) {
    read(analysis, x, A); linearise(x, M)
    for (i = 0; i < SITES; i++) for (j = 0; j < SITES; j++) for (k = 0; k < SITES; k++) MA[i, j] += M[i, k] * A[k, j]
    for (i = 0; i < SITES; i++) {
        for (j = 0; j <= i; j++) {
            for (k = 0; k < SITES; k++) B[i, j] += INFLATION * MA[i, k] * M[j, k]
            B[j, i] = B[i, j]
        }
        B[i, i] += MODEL_VARIANCE
    }
    read(forecast, x); write(x, B, SITES)
}

# M[i, j] is how site i answers, six hours on, to a nudge at site j.
function linearise(x, M,    i, j, plain, nudged, nudge) {
    nudge = 1e-6
    for (i = 0; i < SITES; i++) plain[i] = x[i]
    advance(plain)
    for (j = 0; j < SITES; j++) {
        for (i = 0; i < SITES; i++) nudged[i] = x[i] + (i == j) * nudge
        advance(nudged)
        for (i = 0; i < SITES; i++) M[i, j] = (nudged[i] - plain[i]) / nudge
    }
}

# Observation errors are independent, so each line of `site value` can be taken in by itself.
function analyse(first_guess, observations,    i, j, x, P, site, departure, variance, column) {
    read(first_guess, x, P)
    while ((getline < observations) > 0) {
        if (NF != 2 || !(($1 - 1) in x)) fail(observations " holds `" $0 "` in place of a site and a value")
        site = $1 - 1; departure = $2 - x[site]; variance = P[site, site] + OBSERVATION_VARIANCE
        for (i = 0; i < SITES; i++) column[i] = P[i, site]
        for (i = 0; i < SITES; i++) {
            x[i] += column[i] / variance * departure
            for (j = 0; j < SITES; j++) P[i, j] -= column[i] * column[j] / variance
        }
    }
    write(x, P, SITES)
}

# A draw from the errors of the analysis, through their Cholesky factor L.
function perturb(analysis, name,    i, j, k, x, A, L, noise, rest) {
    read(analysis, x, A); seed(name)
    for (i = 0; i < SITES; i++) {
        noise[i] = gaussian()
        for (j = 0; j <= i; j++) {
            rest = A[i, j]
            for (k = 0; k < j; k++) rest -= L[i, k] * L[j, k]
            L[i, j] = i == j ? sqrt(rest) : rest / L[j, j]
            x[i] += L[i, j] * noise[j]
        }
    }
    write(x)
}

# Products and scores

function bulletin(forecast, title,    i, x) {
    read(forecast, x)
    printf "Forecast for %s\nsite   value\n", title
    for (i = 0; i < SITES; i++) printf "%4d %7.2f%s\n", i + 1, x[i], (x[i] > STORM ? "  storm" : "")
}

# The members' files are the remaining arguments.
function outlook(title,    i, m, x, members, sum, squares, storms, mean) {
    members = ARGC - 3
    if (members < 2) fail("an outlook takes at least two members")
    for (m = 3; m < ARGC; m++) {
        read(ARGV[m], x)
        for (i = 0; i < SITES; i++) { sum[i] += x[i]; squares[i] += x[i] ^ 2; storms[i] += (x[i] > STORM) }
    }
    printf "Outlook for %s, from %d members\nsite    mean  spread  storm\n", title, members
    for (i = 0; i < SITES; i++) {
        mean = sum[i] / members
        printf "%4d %7.2f %7.2f %5.0f%%\n", i + 1, mean, sqrt((squares[i] - members * mean ^ 2) / (members - 1)),
            100 * storms[i] / members
    }
}

function verify(last_step,    i, x, step) {
    for (i = 0; i < SITES; i++) x[i] = CLIMATE_MEAN
    score("climatology", x, 0)
    read("background.txt", x); score("background", x, 0)
    read("analysis.txt", x); score("analysis", x, 0)
    for (step = 24; step <= last_step; step += 24) { read("forecast/" step ".txt", x); score("forecast+" step, x, step) }
}

# The root-mean-square error.
function score(name, x, step,    i, truth, squares) {
    read("truth/" step ".txt", truth)
    for (i = 0; i < SITES; i++) squares += (x[i] - truth[i]) ^ 2
    printf "%-13s %.3f\n", name, sqrt(squares / SITES)
}

# Files and random numbers

function read(file, x, P,    i, j) {
    for (i = 0; i < SITES; i++) {
        if ((getline < file) <= 0) fail("cannot read " SITES " sites from " file)
        x[i] = $1 + 0
        for (j = 2; j <= NF; j++) P[i, j - 2] = $j + 0
    }
    close(file)
}

function write(x, P, columns,    i, j) {
    for (i = 0; i < SITES; i++) {
        printf "%.9f", x[i]
        for (j = 0; j < columns; j++) printf " %.9f", P[i, j]
        printf "\n"
    }
}

function fail(why) {
    print "l96: " why | "cat >&2"
    exit 1
}

# Park and Miller's generator, because rand() differs from one awk to the next.
function uniform() {
    random_state = random_state * 48271 % 2147483647
    return random_state / 2147483647
}

function seed(name,    i) {
    random_state = 1
    for (i = 1; i <= length(name); i++) {
        random_state += index("0123456789abcdefghijklmnopqrstuvwxyz", substr(name, i, 1))
        uniform()
    }
}

function gaussian(    radius) {
    radius = sqrt(-2 * log(uniform()))
    return radius * cos(2 * atan2(0, -1) * uniform())
}
