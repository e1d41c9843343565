"""A plan or a project as the R script that the Urban Institute's version 2 server takes."""
