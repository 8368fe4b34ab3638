# What every figure shares. `figure` names the file to write.
set datafile separator comma
set datafile columnheaders
set datafile missing NaN
data(name) = "build/figures/" . name . ".csv"

# A column's value in the rows where another column has this text, and no value in the rest.
where(key, text, value) = strcol(key) eq text ? column(value) : NaN

# Lays out rows x columns of panels: eval panels(1, 3)
panels(rows, columns) = sprintf("set terminal svg size %d,%d font 'sans-serif,12' noenhanced background 'white'; set output figure; set multiplot layout %d,%d", columns == 3 ? 990 : 880, rows * 320, rows, columns)

# Colours that stay apart for colour-blind readers.
set linetype 1 lc rgb "#0072b2" lw 2 pt 7 ps 0.45
set linetype 2 lc rgb "#d55e00" lw 2 pt 5 ps 0.45
set linetype 3 lc rgb "#009e73" lw 2 pt 9 ps 0.55
set linetype 4 lc rgb "#cc79a7" lw 2 pt 13 ps 0.55
set linetype 5 lc rgb "#666666" lw 1 pt 6 ps 0.45
set style data linespoints
set border 3 lc rgb "#444444"
set tics nomirror
set grid ytics lc rgb "#dddddd" dt solid
set key top left Left reverse samplen 2
