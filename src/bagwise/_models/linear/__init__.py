"""The one linear solver, behind MILEAGE, MI-SVM, mi-SVM and the plain SVMs inside other models."""
