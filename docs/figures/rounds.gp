eval panels(1, 3)
rules = "lottery ticket aged-ticket allot"
curves = "for [i = 1:4] data(file) using x:(where('rule', word(rules, i), y)) lt i lw (i == 2 ? 5 : 2) title word(rules, i)"
set logscale y
set yrange [1:3000]

set title "Mean rounds, by k (v = 4)"
set xlabel "k"
set xtics 1
file = "rounds-k"; x = "k"; y = "mean_rounds"
plot @curves
unset key
set title "Mean rounds, by size (k = v = 4)"
set xlabel "users"
set logscale x
set xrange [70:140000]
set xtics ("100" 100, "1k" 1e3, "10k" 1e4, "100k" 1e5)
file = "rounds-users"; x = "users"
plot @curves
set title "p99 rounds, by size (k = v = 4)"
y = "p99_rounds"
plot @curves
