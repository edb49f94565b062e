/* A kernel's build generates this header.  These are the methods that power.c has. */

extern struct kobjop_desc device_attach_desc, device_detach_desc,
    device_suspend_desc, device_resume_desc;
typedef int device_attach_t(device_t), device_detach_t(device_t),
    device_suspend_t(device_t), device_resume_t(device_t);
