def mistakes_in_fit(*a):
    return []
