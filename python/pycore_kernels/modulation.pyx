# cython: language_level=3, wraparound=False
"""Dipole modulation and its trajectories; see modulation.h and trajectory.h."""

from libc.math cimport INFINITY


cdef extern from "trajectory.h" nogil:
    ctypedef struct modulation_space
    ctypedef struct modulation_energy:
        double value
        double by_vector[3]
        double by_index
    ctypedef struct modulation_target:
        modulation_space *space
        int lmin
        int lmax
        double largest_amplitude
        double alpha_min
        double alpha_max
        const double *ln_multipole
        const double *inverse_spectrum
        double *shape
        double *power
    ctypedef struct modulation_point:
        double vector[3]
        double alpha
        double ln_prior
        double energy
        double gradient[4]

    modulation_space *modulation_space_new(int lmax)
    void modulation_space_free(modulation_space *space)
    void modulation_apply(
        modulation_space *space, const double *vector, const double *shape, int transposed,
        const double *field, double *result,
    )
    void modulation_covariance(
        modulation_space *space, const double *vector, const double *shape, const double *spectrum,
        const double *before, const double *after, const double *field, double *result,
    )
    void modulation_load(modulation_space *space, const double *field)
    void modulation_load_with_mean(
        modulation_space *space, const double *field, const double *gain, const double *mean
    )
    int modulation_evaluate(
        modulation_space *space, const double *vector, const double *shape,
        const double *ln_multipole, const double *inverse_spectrum, double *power,
        modulation_energy *energy,
    )
    void modulation_unmodulated(const modulation_space *space, double *result)
    void modulation_field_gradient(const modulation_space *space, double *result)
    void trajectory_locate(
        const modulation_target *target, const double *position, modulation_point *point
    )
    void trajectory_evaluate(
        const modulation_target *target, const double *position, modulation_point *point
    )
    void trajectory_run(
        const modulation_target *target, const double *inverse_mass, double step, int steps,
        int forest_ruth, double *position, double *momentum, modulation_point *point,
    )


# The lengths of the arrays over l = 0 ... lmax + 1.
cdef enum:
    FEWEST_DEGREES = 4
    MOST_DEGREES = 4096


cdef require(bint sizes_fit):
    if not sizes_fit:
        raise ValueError("shapes differ")


cdef class Kernel:
    """Owns the scratch space. The caller owns the four arrays, and may use them between calls."""

    cdef modulation_target target
    cdef Py_ssize_t degrees
    cdef Py_ssize_t coefficients
    cdef object arrays  # keeps alive what the target points into

    def __cinit__(
        self,
        const double[::1] ln_multipole,
        const double[::1] inverse_spectrum,
        double[::1] shape,
        double[::1] power,
        double alpha_min,
        double alpha_max,
        int lmin,
        double largest_amplitude,
    ):
        self.degrees = ln_multipole.shape[0]
        self.coefficients = self.degrees * (self.degrees + 1) // 2
        require(FEWEST_DEGREES <= self.degrees <= MOST_DEGREES)
        require(self.degrees == inverse_spectrum.shape[0] == shape.shape[0] == power.shape[0])

        cdef int lmax = self.degrees - 2
        require(2 <= lmin <= lmax)
        self.arrays = ln_multipole, inverse_spectrum, shape, power
        self.target = modulation_target(
            space=modulation_space_new(lmax),
            lmin=lmin,
            lmax=lmax,
            largest_amplitude=largest_amplitude,
            alpha_min=alpha_min,
            alpha_max=alpha_max,
            ln_multipole=&ln_multipole[0],
            inverse_spectrum=&inverse_spectrum[0],
            shape=&shape[0],
            power=&power[0],
        )
        if not self.target.space:
            raise MemoryError

    def __dealloc__(self):
        modulation_space_free(self.target.space)

    def apply(
        self,
        const double[::1] vector,
        const double[::1] shape,
        bint transposed,
        const double complex[::1] field,
        double complex[::1] result,
    ):
        """Fill the result with I + M, or its transpose, times the field."""
        require(vector.shape[0] == 3 and shape.shape[0] == self.degrees)
        require(field.shape[0] == result.shape[0] == self.coefficients)
        with nogil:
            modulation_apply(
                self.target.space, &vector[0], &shape[0], transposed, <const double *> &field[0],
                <double *> &result[0],
            )

    def covariance(
        self,
        const double[::1] vector,
        const double[::1] shape,
        const double[::1] spectrum,
        const double[::1] before,
        const double[::1] after,
        const double complex[::1] field,
        double complex[::1] result,
    ):
        """Fill the result with after (I + M) spectrum (I + M)ᵀ before, times the field."""
        require(vector.shape[0] == 3 and shape.shape[0] == self.degrees)
        require(min(spectrum.shape[0], before.shape[0], after.shape[0]) >= self.degrees)
        require(field.shape[0] == result.shape[0] == self.coefficients)
        with nogil:
            modulation_covariance(
                self.target.space, &vector[0], &shape[0], &spectrum[0], &before[0], &after[0],
                <const double *> &field[0], <double *> &result[0],
            )

    def load(self, const double complex[::1] field):
        """Make this the modulated field of the calls that follow."""
        require(field.shape[0] == self.coefficients)
        modulation_load(self.target.space, <const double *> &field[0])

    def load_with_mean(
        self,
        const double complex[::1] field,
        const double[::1] gain,
        const double complex[::1] mean,
    ):
        """The same, with a factor on each shape, and a mean of the unmodulated field."""
        require(field.shape[0] == mean.shape[0] == self.coefficients)
        require(gain.shape[0] == self.degrees)
        modulation_load_with_mean(
            self.target.space, <const double *> &field[0], &gain[0], <const double *> &mean[0]
        )

    def energy(self, const double[::1] vector, const double[::1] shape, bint with_gradient):
        """The value, and its gradient by the vector and the index."""
        cdef modulation_energy energy
        cdef int failed
        require(vector.shape[0] == 3 and shape.shape[0] == self.degrees)

        cdef const double *ln_multipole = self.target.ln_multipole if with_gradient else NULL
        with nogil:
            failed = modulation_evaluate(
                self.target.space, &vector[0], &shape[0], ln_multipole,
                self.target.inverse_spectrum, self.target.power, &energy,
            )
        if failed:
            return INFINITY, [0.0] * 4
        gradient = [energy.by_vector[0], energy.by_vector[1], energy.by_vector[2], energy.by_index]
        return energy.value, gradient

    def unmodulated(self, double complex[::1] result):
        """Fill the result with the unmodulated field that `energy` last found."""
        require(result.shape[0] == self.coefficients)
        modulation_unmodulated(self.target.space, <double *> &result[0])

    def field_gradient(self, double complex[::1] result):
        """Fill the result with the gradient by the field. `energy` must first take its own."""
        require(result.shape[0] == self.coefficients)
        modulation_field_gradient(self.target.space, <double *> &result[0])

    def locate(self, const double[::1] position):
        """The vector, the index and ln prior at the coordinates (z, t)."""
        cdef modulation_point point
        require(position.shape[0] == 4)
        trajectory_locate(&self.target, &position[0], &point)
        return point.vector, point.alpha, point.ln_prior

    def evaluate(self, const double[::1] position):
        """The energy at the coordinates (z, t), and its gradient by them."""
        cdef modulation_point point
        require(position.shape[0] == 4)
        with nogil:
            trajectory_evaluate(&self.target, &position[0], &point)
        return point.energy, point.gradient

    def run(
        self,
        const double[:, ::1] inverse_mass,
        double step,
        int steps,
        bint forest_ruth,
        double[::1] position,
        double[::1] momentum,
        double energy,
        const double[::1] gradient,
    ):
        """Move the position and momentum in place, and return the final energy and gradient."""
        cdef modulation_point point
        require(inverse_mass.shape[0] == inverse_mass.shape[1] == 4)
        require(position.shape[0] == momentum.shape[0] == 4)

        point.energy = energy
        point.gradient = [gradient[0], gradient[1], gradient[2], gradient[3]]
        with nogil:
            trajectory_run(
                &self.target, &inverse_mass[0, 0], step, steps, forest_ruth, &position[0],
                &momentum[0], &point,
            )
        return point.energy, point.gradient
