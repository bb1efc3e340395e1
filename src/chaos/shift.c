/*
 * Welch's interval, with each stretch counted as fewer independent values the more that
 * neighbouring ones agree: n (1 - r) / (1 + r), for a first-order autoregression with coefficient
 * r.
 */
#include "chaos/shift.h"

#include <math.h>

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>

#define UPPER_QUANTILE 0.975
#define FEWEST_INDEPENDENT 2.0

typedef struct MeanError
{
	double variance;
	double freedom;
} MeanError;

static MeanError
error_of_mean(const double *values, int count)
{
	double variance = gsl_stats_variance(values, 1, count);
	double agreement = 0;

	/* In a short series the estimate falls short by about (1 + 3r) / n (Kendall, 1954). */
	if (variance > 0)
		agreement = gsl_stats_lag1_autocorrelation(values, 1, count);
	agreement = fmax(agreement + (1 + 3 * agreement) / count, 0);

	double independent = fmax(count * (1 - agreement) / (1 + agreement), FEWEST_INDEPENDENT);

	return (MeanError){variance / independent, count - 1};
}

PceShift
pce_shift(const double *before, int nbefore, const double *during, int nduring)
{
	PceShift shift = {NAN, NAN, NAN, NAN};

	if (nbefore > 0)
		shift.before = gsl_stats_mean(before, 1, nbefore);
	if (nduring > 0)
		shift.change = gsl_stats_mean(during, 1, nduring) - shift.before;
	if (nbefore < 2 || nduring < 2)
		return shift;

	MeanError a = error_of_mean(before, nbefore);
	MeanError b = error_of_mean(during, nduring);
	double variance = a.variance + b.variance;
	double margin = 0;

	if (!isfinite(variance))
		return shift;
	if (variance > 0)
	{
		double part = a.variance / variance;
		double freedom = 1 / (part * part / a.freedom + (1 - part) * (1 - part) / b.freedom);

		margin = gsl_cdf_tdist_Pinv(UPPER_QUANTILE, freedom) * sqrt(variance);
	}
	shift.low = shift.change - margin;
	shift.high = shift.change + margin;
	return shift;
}
