# cython: language_level=3, wraparound=False
"""The Bianchi VII_h pattern and its rotation; see bianchi.h."""

cdef extern from "bianchi.h" nogil:
    enum: BIANCHI_NODES
    enum: BIANCHI_MAX_L
    ctypedef struct panel_rule:
        pass

    void bianchi_coefficients(
        const panel_rule *rule, const double *shapes, size_t count, double redshift, size_t lmax,
        double *coefficients, int threads,
    )
    int bianchi_rotate(
        const double *coefficients, const double *alpha, const double *beta, size_t count,
        size_t lmax, double *modes, int threads,
    )

NODES = BIANCHI_NODES
MAX_L = BIANCHI_MAX_L


def fill_coefficients(
    const double[:, ::1] rule,
    const double[:, ::1] shapes,
    double redshift,
    double complex[:, ::1] coefficients,
    int threads,
):
    """Fill [pattern, l] with each pattern's b_l, from its row (Omega_m, Omega_k, x) of `shapes`."""
    cdef size_t count = shapes.shape[0]
    cdef size_t lmax = coefficients.shape[1] - 1
    if rule.shape[0] != BIANCHI_NODES + 2 or rule.shape[1] != BIANCHI_NODES or shapes.shape[1] != 3:
        raise ValueError("the rule or the shapes have the wrong size")
    if coefficients.shape[0] != shapes.shape[0] or not 1 <= lmax <= BIANCHI_MAX_L:
        raise ValueError("the coefficients have the wrong size")

    if count:
        with nogil:
            bianchi_coefficients(
                <const panel_rule *> &rule[0, 0], &shapes[0, 0], count, redshift, lmax,
                <double *> &coefficients[0, 0], threads,
            )


def rotate(
    const double complex[:, ::1] coefficients,
    const double[::1] alpha,
    const double[::1] beta,
    double[:, :, ::1] modes,
    int threads,
):
    """Fill [pattern, gamma = 0 or pi/2, real mode] with the turned patterns. Angles are radians."""
    cdef Py_ssize_t count = coefficients.shape[0]
    cdef Py_ssize_t lmax = coefficients.shape[1] - 1
    cdef int status = 0
    if not (
        alpha.shape[0] == beta.shape[0] == modes.shape[0] == count
        and 1 <= lmax <= BIANCHI_MAX_L
    ):
        raise ValueError("the coefficients, angles and modes differ in number")
    if modes.shape[1] != 2 or modes.shape[2] != (lmax + 1) * (lmax + 1):
        raise ValueError("the modes have the wrong size")

    if count:
        with nogil:
            status = bianchi_rotate(
                <const double *> &coefficients[0, 0], &alpha[0], &beta[0], count, lmax,
                &modes[0, 0, 0], threads,
            )
    if status:
        raise MemoryError
