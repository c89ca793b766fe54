cdef extern from "radial_table.h" nogil:
    ctypedef struct radial_table:
        const double *cubics
        int intervals


cdef inline radial_table as_table(const double[:, ::1] cubics) except *:
    if cubics.shape[0] < 2 or cubics.shape[0] % 2 or cubics.shape[1] != 4:
        raise ValueError("a radial table has an even number of rows of four coefficients")
    return radial_table(&cubics[0, 0], cubics.shape[0] // 2)
