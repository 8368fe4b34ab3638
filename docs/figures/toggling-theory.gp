eval panels(1, 2)
set title "Next turn's demand after 40 of 100, at p = 0.3"
set xlabel "units"
set ylabel "chance"
set key top right
set yrange [0:0.11]
plot data("transitions") using "to":"equation" with lines lt 1 title "equation 2", \
    "" using "to":"simulated" with points lt 2 title "simulated"

set title "The r with the least mean time"
set xlabel "p"
set ylabel "r"
set xrange [0:1]
set yrange [0.9:1.75]
set fit quiet nolog
fitted(x) = a + b * x
fit fitted(x) data("toggling-fit") using "p":"best_r" via a, b
plot data("toggling-fit") using "p":"best_r" with points lt 2 title "best r", \
    fitted(x) lt 2 dt 2 title sprintf("our fit, %.2f - %.2f p", a, -b), \
    1.4375 - 0.375 * x lt 1 title "the paper's line"
