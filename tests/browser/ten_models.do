* Earnings in 1978: the tables of a short paper
version 17
clear all
set more off
use "$data/synthetic.dta", clear

keep if age >= 18
gen exper = max(age - educ - 6, 0)
gen exper2 = exper^2 / 100
gen employed = re78 > 0
gen earnings = re78 / 1000
gen earlier = re75 / 1000
label variable earnings "Earnings in 1978, thousands"

global controls exper exper2 black hisp
summarize earnings educ $controls

// Table 1
eststo short: regress earnings educ
eststo controls: regress earnings educ $controls
eststo lagged: regress earnings educ $controls ///
    marr earlier
eststo dropouts: regress earnings nodegree $controls

// Table 2: by marital status, and among earners
forvalues m = 0/1 {
    quietly regress earnings educ $controls if marr == `m'
}
regress earnings educ $controls if employed

// Table 3: employment
regress employed earlier educ age
foreach model in logit probit {
    `model' employed earlier educ age
}
esttab using "tables.tex", replace
