/* Hamiltonian trajectories of the modulation's parameters, at a fixed field and spectrum.
 *
 * The coordinates (z, t) are unbounded, and scaled so that the posterior is about 1 wide at any
 * index:
 *     alpha = alpha_min + (alpha_max - alpha_min) / (1 + exp(-t))
 *     v = width(alpha) z, squeezed into the prior's ball by tanh if there is one.
 * A step model has alpha_min = alpha_max = 0, and its t never moves.
 */
#ifndef PYCORE_TRAJECTORY_H
#define PYCORE_TRAJECTORY_H

#include "modulation.h"

typedef struct {
    modulation_space *space;
    int lmin;
    int lmax;
    double largest_amplitude; /* A(lmin) on the ball's surface; infinite if there is no ball */
    double alpha_min;
    double alpha_max;
    const double *ln_multipole; /* ln(l / pivot); this and the rest reach l = lmax + 1 */
    const double *inverse_spectrum;
    double *shape; /* an output: f(l) from lmin to lmax; the rest must be zero */
    double *power; /* an output: the sum of |s|^2 */
} modulation_target;

typedef struct {
    double vector[3];
    double alpha;
    double ln_prior; /* the density in (z, t); normalised if there is a ball */
    double energy;   /* modulation_evaluate's, less ln_prior; infinite where that fails */
    double gradient[4];
} modulation_point;

/* Fills in the vector, alpha and ln_prior, and needs no field. */
void trajectory_locate(const modulation_target *target, const double position[4],
                       modulation_point *point);

/* Fills in the whole point, for the field that was loaded. */
void trajectory_evaluate(const modulation_target *target, const double position[4],
                         modulation_point *point);

/* `point` belongs to `position` before and after. `inverse_mass` is 4 x 4. Stops early at an
 * infinite energy. */
void trajectory_run(const modulation_target *target, const double *inverse_mass, double step,
                    int steps, int forest_ruth, double position[4], double momentum[4],
                    modulation_point *point);

#endif
