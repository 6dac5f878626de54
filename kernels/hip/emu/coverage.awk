# Reads gcov's listings, names the lines of the portable kernels that no instantiation ran, and fails when the share
# that did run is below `least` percent.

BEGIN { FS = ":" }

$3 == "Source" { file = $4 }

file ~ /^kernels\/hip\/[^\/]*$/ && $1 ~ /^ *([0-9]+\*?|#####|=====)$/ {
    ran[file ":" ($2 + 0)] += $1 + 0 > 0
}

END {
    for (line in ran) {
        lines++
        if (ran[line])
            covered++
        else
            print "not run: " line | "sort -V"
    }
    close("sort -V")
    percent = lines ? 100 * covered / lines : 0
    printf "kernels/hip/: %d of %d lines ran, %.1f%%; at least %d%% must\n", covered, lines, percent, least
    exit percent < least
}
