# cython: language_level=3, wraparound=False
"""The Bianchi VII_h pattern and its rotation; see bianchi.h."""

cdef extern from "bianchi.h" nogil:
    enum: BIANCHI_NODES
    enum: BIANCHI_MAX_L
    ctypedef struct panel_rule:
        pass
    void bianchi_coefficients(const panel_rule *, const double *, size_t, double, size_t, double *, int)
    int bianchi_rotate(const double *, const double *, const double *, size_t, size_t, double *, int)

NODES = BIANCHI_NODES
MAX_L = BIANCHI_MAX_L


def fill_coefficients(const double[:, ::1] rule, const double[:, ::1] shapes, double redshift,
                      double complex[:, ::1] coefficients, int threads):
    cdef size_t count = shapes.shape[0], lmax = coefficients.shape[1] - 1
    if rule.shape[0] != BIANCHI_NODES + 2 or rule.shape[1] != BIANCHI_NODES or shapes.shape[1] != 3:
        raise ValueError("the rule or the shapes have the wrong size")
    if coefficients.shape[0] != shapes.shape[0] or not 1 <= lmax <= BIANCHI_MAX_L:
        raise ValueError("the coefficients have the wrong size")
    if count:
        with nogil:
            bianchi_coefficients(<const panel_rule *> &rule[0, 0], &shapes[0, 0], count, redshift, lmax,
                                 <double *> &coefficients[0, 0], threads)


def rotate(const double complex[:, ::1] coefficients, const double[::1] alpha, const double[::1] beta,
           double[:, :, ::1] modes, int threads):
    cdef Py_ssize_t count = coefficients.shape[0], lmax = coefficients.shape[1] - 1
    cdef int status = 0
    if not alpha.shape[0] == beta.shape[0] == modes.shape[0] == count or not 1 <= lmax <= BIANCHI_MAX_L:
        raise ValueError("the coefficients, angles and modes differ in number")
    if modes.shape[1] != 2 or modes.shape[2] != (lmax + 1) * (lmax + 1):
        raise ValueError("the modes have the wrong size")
    if count:
        with nogil:
            status = bianchi_rotate(<const double *> &coefficients[0, 0], &alpha[0], &beta[0], count, lmax,
                                    &modes[0, 0, 0], threads)
    if status:
        raise MemoryError
