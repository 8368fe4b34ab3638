eval panels(1, 3)
policies = "linear forecast foresight"
curves = "for [i = 1:3] data('toggling-policies') using 'p':(where('policy', word(policies, i), y)) lt i title word(policies, i)"
set xlabel "p"
set xtics 0.2
set xrange [0:1]
set yrange [100:155]
set title "Mean time, in turns"
y = "mean_time"
plot @curves
set title "Longest time, in turns"
y = "longest_time"
unset key
plot @curves

set title "Wasted turns when all surge, %"
set xlabel "share of turns that are surges"
set xtics 0.1
set xrange [0:0.5]
set yrange [0:100]
set key top left
share(policy, risk) = strcol("risk") eq risk ? 100 * where("policy", policy, "wasted") / column("longest_time") : NaN
plot data("toggling-surge") using "surge":(share("oblivious", "1")) lt 4 title "oblivious", \
    "" using "surge":(share("forecast", "1")) lt 2 dt 2 title "forecast, risk 1", \
    "" using "surge":(share("forecast", "0.02")) lt 2 title "forecast, risk 0.02"
